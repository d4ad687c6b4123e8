"""Publishing tokenizers and metric modules on the Hugging Face Hub."""
