"""Nsight Systems reports, as `nsys export --type sqlite` writes them."""
