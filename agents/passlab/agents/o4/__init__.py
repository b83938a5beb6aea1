"""O4, after Arasanipalai: a learnt cost model, and a policy that is trained through it."""
