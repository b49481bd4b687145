"""Conversion of files, queues and feeds to dated documents."""
