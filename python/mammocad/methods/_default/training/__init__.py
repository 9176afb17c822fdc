"""Training of the default method. Detection never imports it."""
