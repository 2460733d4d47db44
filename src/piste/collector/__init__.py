"""Takes trackers' requests, and answers 200 once they are stored."""
