"""Pages in the browser. `server.Server` is the only way that simstrata listens for one."""
