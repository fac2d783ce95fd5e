package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// Peers are written in the newest published standards. They link with Debian's
// libraries, which conda-forge's compilers find only through --sysroot.
var (
	strict       = []string{"--sysroot=/", "-Wall", "-Wextra", "-Werror", "-o", "peer"}
	cycloneFlags = []string{"-std=c23", "-O2", "-I.", "types.c", "-lddsc"}
	fastDDSFlags = []string{"-std=c++23", "-lfastrtps", "-lfastcdr"}
)

// DDSPeer builds a C file on Cyclone DDS, with the types.idl beside it, or a C++
// file on Fast DDS. It returns the program, which is built once for each version.
func DDSPeer(t T, source string) string {
	t.Helper()
	source, err := filepath.Abs(source)
	Must(t, err)
	idl, version := filepath.Join(filepath.Dir(source), "types.idl"), sha256.New()
	fmt.Fprintln(version, strict, cycloneFlags, fastDDSFlags)
	for _, file := range []string{source, idl} {
		text, err := os.ReadFile(file)
		Must(t, err)
		version.Write(text)
	}
	folder := Cache("ros2-peers", fmt.Sprintf("%s-%.6x.d", filepath.Base(source), version.Sum(nil)))
	Must(t, os.MkdirAll(folder, 0o755))
	lock, err := os.Open(folder)
	Must(t, err)
	defer lock.Close()
	Must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	program := filepath.Join(folder, filepath.Base(source)+".run")
	if _, err := os.Stat(program); err == nil {
		return program
	}
	build := func(tool string, args ...string) {
		cmd := exec.Command(Need(t, tool, "ros2"), args...)
		cmd.Dir = folder
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, output)
		}
	}
	if filepath.Ext(source) == ".c" {
		build("idlc", "-t", idl)
		build("gcc", slices.Concat(strict, []string{source}, cycloneFlags)...)
	} else {
		Need(t, "/usr/include/fastdds/dds/topic/Topic.hpp", "ros2")
		build("g++", slices.Concat(strict, []string{source}, fastDDSFlags)...)
	}
	Must(t, os.Rename(filepath.Join(folder, "peer"), program))
	return program
}
