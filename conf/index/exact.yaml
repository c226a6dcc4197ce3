# Exact search by FAISS, over float32 copies of the vectors.
factory: Flat
