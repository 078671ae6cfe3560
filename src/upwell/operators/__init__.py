"""The operators that ship with upwell. Each uses the public API alone, and none knows another."""
