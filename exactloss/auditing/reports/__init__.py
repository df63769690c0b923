"""What an audit returns, and its forms as text, JSON and HTML."""
