"""Neuroevolution of a pass-ordering policy with LM-MA-ES."""
