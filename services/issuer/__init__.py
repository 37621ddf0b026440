"""The lab's OAuth 2.1 authorization server. It signs whatever it is asked to: never use it in production."""
