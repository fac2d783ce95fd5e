package record

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const attachmentDir = "attachments"

// Attach durably stores data that entries can refer to by the digest it returns.
func (l *Log) Attach(data []byte) (string, error) {
	sum := digestOf(data)
	name := string(sum[:])
	l.mu.Lock()
	known := l.attached[name]
	l.mu.Unlock()
	if known {
		return name, nil
	}
	l.attaching.enter()
	defer l.attaching.leave()
	if l.isClosed() {
		return "", ErrClosed
	}
	if err := l.storeAttachment(name, data); err != nil {
		return "", err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attached[name] = true
	return name, nil
}

func (l *Log) storeAttachment(name string, data []byte) error {
	f := l.folder
	if _, err := l.Attachment(name); err == nil {
		return f.Disk.SyncDir(f.path(attachmentDir)) // Its writer may have died just before this step.
	}
	if err := f.Disk.MakeDir(f.path(attachmentDir)); err != nil {
		return err
	}
	return f.replace(f.path(attachmentDir, name), contentOf(data))
}

// Attachment returns what Attach stored, having checked it against its digest.
func (l *Log) Attachment(name string) ([]byte, error) {
	if len(name) != len(digest{}) || strings.Trim(name, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%q is not the digest of an attachment", name)
	}
	path := l.folder.path(attachmentDir, name)
	data, err := l.folder.read(path, nil)
	if err != nil {
		return nil, err
	}
	if sum := digestOf(data); string(sum[:]) != name {
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return data, nil
}

// checkAttachments refuses those of a newer format. Other faults show when one is needed.
func (f Folder) checkAttachments() error {
	names, _ := f.Disk.List(f.path(attachmentDir))
	for _, name := range names {
		path := f.path(attachmentDir, name)
		data, _ := f.read(path, nil)
		if err := checkFormat(path, data); err != nil {
			return err
		}
	}
	return nil
}

// KeepAttachments removes all other attachments. What cannot be removed only
// takes up space until the next time.
func (l *Log) KeepAttachments(digests ...string) {
	l.attaching.enter()
	defer l.attaching.leave()
	if l.isClosed() {
		return
	}
	keep := make(map[string]bool, len(digests))
	for _, name := range digests {
		keep[name] = true
	}
	l.mu.Lock()
	maps.DeleteFunc(l.attached, func(name string, _ bool) bool { return !keep[name] })
	l.mu.Unlock()
	names, _ := l.folder.Disk.List(l.folder.path(attachmentDir))
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return keep[name] }) {
		_ = l.folder.Disk.Remove(l.folder.path(attachmentDir, name))
	}
}
