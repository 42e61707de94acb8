version: v2
plugins:
  - local: examples/typescript/node_modules/.bin/protoc-gen-es
    out: examples/typescript/gen
    opt: [target=ts, import_extension=js]
