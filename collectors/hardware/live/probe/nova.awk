# nova.conf holds passwords. Only the options that say how GPUs are split or passed through are printed.

FNR == 1 { wanted = continues = 0 }

{ sub(/\r$/, "") }

/^[ \t]*([#;]|$)/ { next }

/^\[/ {
  wanted = tolower($0) ~ /^\[(devices|pci|(mdev|vgpu)_[^]]+)\]/
  continues = 0
  if (wanted) print substr($0, 1, index($0, "]"))
  next
}

# An indented line carries on the value above it.
/^[ \t]/ {
  if (continues && !/=/) print
  next
}

{
  continues = wanted && /^(enabled_(mdev|vgpu)_types|device_addresses|mdev_class|max_instances|device_spec|passthrough_whitelist)[ \t]*[=:]/
  if (continues) print
}
