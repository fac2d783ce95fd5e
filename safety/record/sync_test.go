package record

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestSyncReportsWhatTheSystemSays(t *testing.T) {
	for name, want := range map[string]error{filepath.Join(t.TempDir(), "file"): nil, os.DevNull: syscall.EINVAL} {
		file, err := realDisk{}.Open(name, true)
		if err != nil {
			t.Fatal(err)
		}
		if err := file.Sync(); !errors.Is(err, want) {
			t.Errorf("syncing %s gave %v, want %v", name, err, want)
		}
		if err := file.Close(); err != nil || file.Sync() == nil {
			t.Errorf("closing %s gave %v, or it was synced afterwards", name, err)
		}
	}
}
