package token

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// format is what data is packed as.
type format int

const (
	plainText format = iota
	gzipFormat
	bzip2Format
	zipFormat
	// otherFormat is packed in a way that the standard library does not read.
	otherFormat
)

// The marks that start a zip's files and its last record.
const zipMember, zipEnd, zipEndLength = "PK\x03\x04", "PK\x05\x06", 22

// maxZipFiles bounds the memory for a zip's index, and maxName that for the names in findings.
const maxZipFiles, maxName = 100_000, 2 << 10

// formatOf goes by the first bytes, and takes enough of them that noise does not pass.
func formatOf(data []byte) format {
	if len(data) < 10 {
		return plainText
	}
	switch {
	case string(data[:3]) == "\x1f\x8b\x08" && data[3] < 32 && data[8] <= 4 && (data[9] < 20 || data[9] == 255):
		return gzipFormat
	case string(data[:3]) == "BZh" && string(data[4:10]) == "1AY&SY":
		return bzip2Format
	case string(data[:4]) == zipMember && data[5] == 0:
		return zipFormat
	}
	switch string(data[:4]) {
	case "\xfd7zX", "(\xb5/\xfd", "7z\xbc\xaf", "\x04\"M\x18": // xz, zstd, 7z and lz4
		return otherFormat
	}
	return plainText
}

// read searches one input, however it is packed.
func (s *Search) read(name string, input io.Reader, depth int) {
	if err := s.unpack(name, bufio.NewReader(input), depth); s.Err == nil {
		s.addUnread(name, err)
	}
}

func (s *Search) unpack(name string, input *bufio.Reader, depth int) error {
	const tarMark = 257
	if depth > MaxDepth {
		return errTooDeep()
	}
	head, _ := input.Peek(tarMark + 5) // an error comes again at the next read
	// A layer around the text may be endless, and yet unpack to nothing.
	packed := readerFunc(func(p []byte) (int, error) {
		n, err := input.Read(p)
		if !s.spend(&s.packedBytes, n) {
			return 0, s.Err
		}
		return n, err
	})
	switch formatOf(head) {
	case gzipFormat:
		content, err := gzip.NewReader(packed)
		if err == nil {
			s.readNames(name, content.Name, content.Comment)
			s.read(name, content, depth+1)
		}
		return err
	case bzip2Format:
		s.read(name, bzip2.NewReader(packed), depth+1)
		return nil
	case zipFormat:
		return s.readZip(name, packed, depth+1)
	case otherFormat:
		return errors.New("it is packed in another format than gzip, bzip2, tar or zip; unpack it first")
	case plainText:
	}
	if len(head) > tarMark && string(head[tarMark:]) == "ustar" && head[tarMark-1] == 0 {
		if err := s.readTar(name, packed, depth+1); err != nil {
			return err
		}
		// What follows the archive is padding, or was appended to it.
	}
	return s.readText(name, input, depth)
}

// readNames searches what an archive says about a file.
func (s *Search) readNames(name string, texts ...string) {
	for _, h := range s.scan([]byte(strings.Join(texts, " , ")), layer{depth: MaxDepth - 1}) {
		s.add(h, Location{File: name, Line: 1, Column: 1})
	}
}

func (s *Search) readTar(name string, input io.Reader, depth int) error {
	const tarBlock, maxRecord = 512, 4 << 20
	// record is nil while a member is read.
	var record []byte
	source := readerFunc(func(p []byte) (int, error) {
		if len(record) > maxRecord {
			return 0, errors.New("it is a tar with more than 4 MiB between two files")
		}
		n, err := input.Read(p)
		if record != nil {
			record = append(record, p[:n]...)
		}
		return n, err
	})
	for archive := tar.NewReader(source); s.Err == nil; {
		// What lies between the members is searched too: headers, and padding that text may have been appended to.
		record = []byte{}
		member, err := archive.Next()
		s.readNames(name, strings.ReplaceAll(string(record), "\x00", " "))
		hasEnd := bytes.HasSuffix(record, make([]byte, tarBlock))
		record = nil
		switch {
		case errors.Is(err, io.EOF) && !hasEnd:
			return errors.New("it is a tar that is cut short")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		s.read(memberName(name, member.Name), archive, depth)
	}
	return nil
}

// readZip holds the archive in memory, because its index is at the end.
func (s *Search) readZip(name string, input io.Reader, depth int) error {
	data, err := io.ReadAll(io.LimitReader(input, int64(s.zipBytes)+1))
	if err != nil || !s.spend(&s.zipBytes, len(data)) {
		return err
	}
	defer func() { s.zipBytes += len(data) }()
	if bytes.Count(data, []byte("PK\x01\x02")) > maxZipFiles {
		return fmt.Errorf("it is a zip of more than %d files", maxZipFiles)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, member := range archive.File {
		content, err := member.Open()
		if err != nil {
			s.addUnread(memberName(name, member.Name), err)
			continue
		}
		s.readNames(name, member.Name, member.Comment)
		s.read(memberName(name, member.Name), content, depth)
		_ = content.Close()
		if s.Err != nil {
			return nil
		}
		// What is left after this shows whether the index had every member.
		start, _ := member.DataOffset()
		rest := data[min(start, int64(len(data))):]
		clear(rest[:min(member.CompressedSize64, uint64(len(rest)))])
	}
	if bytes.Count(data, []byte(zipMember)) > len(archive.File) {
		return errors.New("it is a zip with files that its index lacks")
	}
	// The archive's comment, and whatever was appended.
	tail := data[min(bytes.LastIndex(data, []byte(zipEnd))+zipEndLength, len(data)):]
	s.read(name, bytes.NewReader(tail), depth)
	return nil
}

func memberName(archive, member string) string {
	if len(member) > maxName {
		member = "(a long name)"
	}
	return path.Join(archive, path.Clean("/" + member)[1:])
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
