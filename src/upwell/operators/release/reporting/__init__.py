"""What an unhealthy object means for the release, and the failure tree and conditions that say so. Pure."""
