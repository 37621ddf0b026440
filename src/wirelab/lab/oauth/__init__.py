"""OAuth: logins through a browser, and client credentials. The SDK's client does the steps, and is imported late."""
