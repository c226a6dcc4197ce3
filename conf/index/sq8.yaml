# The paper's lists, with a byte for each dimension: a quarter of the size.
factory: IVF4096,SQ8
nprobe: 128
