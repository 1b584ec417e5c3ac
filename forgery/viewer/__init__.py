"""`forgery serve`: a local web page that scores uploaded files."""
