"""`forgery publish`: upload of a detector and its model card to the Hugging Face hub."""
