"""What passlab needs from the operating system: clocks, confinement, memory files and installations."""
