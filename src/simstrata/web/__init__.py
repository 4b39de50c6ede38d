"""The browser interfaces. All of them are served through `server.Server`."""
