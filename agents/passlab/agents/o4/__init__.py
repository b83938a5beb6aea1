"""O4, after Arasanipalai: a learned cost model, and a policy that is trained through it.

Its pipeline has four steps: collector.py, tokenizer_step.py, cost_model.py and policy.py.
"""
