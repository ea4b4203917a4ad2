"""32-bit x86, and the checks that every CPU shares."""
