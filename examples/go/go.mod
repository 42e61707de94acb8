module pleat

go 1.21
