"""The fields of Kubernetes objects that gpudrift reads. Decoding drops every other field."""
