version: v2
managed:
  enabled: true
  override:
    # The import path of `out`. To generate into your own module, change both.
    - file_option: go_package_prefix
      value: pleat/gen
plugins:
  - local: protoc-gen-go
    out: examples/go/gen
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: examples/go/gen
    opt: paths=source_relative
