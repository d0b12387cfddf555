"""Settings, from flags, the environment and `.env`."""
