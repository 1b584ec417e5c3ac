"""Face swapping, reenactment and editing with trained generators."""
