"""What a checked call is made of. Nothing here holds an array, or imports another layer."""
