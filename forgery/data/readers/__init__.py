"""One module for each dataset layout. Each has a `read` function that returns a `Listing`."""
