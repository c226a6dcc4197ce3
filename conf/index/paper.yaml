# The paper's IVFFlat.
factory: IVF4096,Flat
nprobe: 128
