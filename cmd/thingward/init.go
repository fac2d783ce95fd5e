package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"thingward/daemon/config"
)

//go:embed starter
var starter embed.FS

func (a *app) initCommand() *cobra.Command {
	return a.command("init [FOLDER]", "Write a starter configuration with one simulated device", func(_ context.Context, args []string) error {
		main := filepath.Join(args[0], config.LocalPath)
		if a.named && args[0] != "" {
			return usageError("give the configuration's path or a folder, not both")
		} else if a.named {
			main = a.config
		}
		folder := filepath.Dir(main)
		files := []newFile{{path: config.LocalPath}, {path: "safety/fan.json"}, {path: "things/fan.td.json"}}
		for i, file := range files {
			data, _ := starter.ReadFile("starter/" + file.path) // It is embedded.
			files[i] = newFile{filepath.Join(folder, file.path), data}
		}
		files[0].path = main
		if err := create(files); err != nil {
			return err
		}
		for _, file := range files {
			if err := a.say("wrote %s", file.path); err != nil {
				return err
			}
		}
		named := when(main != config.LocalPath, " "+main)
		a.note("Try these:")
		a.note("  thingward explain%s assistant", named)
		a.note(`  thingward call%s --as assistant fan__run '{"speed": 90}'`, named)
		a.note("  thingward serve%s", named)
		return nil
	})
}

type newFile struct {
	path string
	data []byte
}

// create writes nothing if any of the files exists.
func create(files []newFile) error {
	for _, file := range files {
		if _, err := os.Lstat(file.path); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is in the way, so nothing was written", file.path)
		}
	}
	for _, file := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file.path), 0o755), os.WriteFile(file.path, file.data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
