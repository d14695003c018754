"""`gateway probe`: a few small requests that show what a real model can do through the gateway."""
