"""What a real camera does to a picture, on top of any renderer."""
