"""Commands that make a project or run experiments in one."""
