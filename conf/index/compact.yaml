# A Matryoshka prefix at a byte a dimension, rescored from the stored vectors.
factory: IVF4096,SQ8
dimensions: 512
nprobe: 128
rescore: 4
