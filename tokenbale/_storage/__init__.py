"""Files by path: local disks, buckets, Hub datasets and web servers."""
