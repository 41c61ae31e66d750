module tools/zip

go 1.21
