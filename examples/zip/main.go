// Lists, packs and unpacks zip archives. The host stages the files and caps their size, so an
// archive that fails halfway, or that is a bomb, leaves nothing behind.
package main

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

type request struct {
	Archive string `json:"archive"`
	Folder  string `json:"folder"`
}

type file struct {
	Name  string `json:"name"`
	Bytes uint64 `json:"bytes"`
}

// each visits the regular files of an archive, and lists them.
func each(path string, visit func(*zip.File) error) ([]file, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	files := []file{}
	for _, entry := range archive.File {
		if !entry.Mode().IsRegular() {
			continue
		}
		if err := visit(entry); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		files = append(files, file{entry.Name, entry.UncompressedSize64})
	}
	return files, nil
}

func list(in request) ([]file, error) {
	return each(in.Archive, func(*zip.File) error { return nil })
}

func unpack(in request) ([]file, error) {
	return each(in.Archive, func(entry *zip.File) error {
		if !filepath.IsLocal(entry.Name) {
			return zip.ErrInsecurePath
		}
		source, err := entry.Open()
		if err != nil {
			return err
		}
		defer source.Close()
		return create(filepath.Join(in.Folder, entry.Name), func(target io.Writer) error {
			_, err := io.Copy(target, source)
			return err
		})
	})
}

func pack(in request) ([]file, error) {
	err := create(in.Archive, func(target io.Writer) error {
		archive := zip.NewWriter(target)
		err := fs.WalkDir(os.DirFS(in.Folder), ".", func(name string, entry fs.DirEntry, err error) error {
			path := filepath.Join(in.Folder, name)
			if err != nil || !entry.Type().IsRegular() || filepath.Join("/", path) == filepath.Join("/", in.Archive) {
				return err
			}
			return add(archive, name, path)
		})
		if err != nil {
			return err
		}
		return archive.Close()
	})
	if err != nil {
		return nil, err
	}
	return list(in)
}

func add(archive *zip.Writer, name, path string) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := archive.Create(name)
	if err == nil {
		_, err = io.Copy(target, source)
	}
	return err
}

func create(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	target, err := os.Create(path)
	if err != nil {
		return err
	}
	defer target.Close()
	return fill(target)
}

func run() error {
	// toolcell passes the tool's name as the program's.
	tool := map[string]func(request) ([]file, error){"list": list, "pack": pack, "unpack": unpack}[os.Args[0]]
	if tool == nil {
		return fmt.Errorf("there is no tool %q", os.Args[0])
	}
	var in request
	if err := json.NewDecoder(os.Stdin).Decode(&in); err != nil {
		return err
	}
	files, err := tool(in)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string][]file{"files": files})
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
