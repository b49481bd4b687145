"""The handlers of the commands in `domain.commands`."""
