"""Policy files: channels, the contract, and inference."""
