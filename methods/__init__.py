"""One file per method. The registry finds every `Method` that a file here defines."""
