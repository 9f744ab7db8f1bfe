"""Arrays on a device. Nothing here knows of gradients. Internal."""
