# In process, through transformers. The models group says which model.
backend: local
