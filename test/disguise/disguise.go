// Package disguise wraps a text in the encodings and containers that logs have.
package disguise

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Random wraps a secret in a log, and that in up to five layers. It also returns their names, the innermost first.
func Random(seed uint64, secret string) (data []byte, layers []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	d := disguiser{random}
	data = []byte(d.among(d.pick("%s", "TOKEN=%s", "users:\n- user:\n    token: %s", `{"token": "%s"}`,
		"+ curl -H 'Authorization: Bearer %s' https://api", "\x1b[1;32m%s\x1b[0m"), secret))
	for range random.IntN(6) {
		choices := []string{"gzip", "tar", "zip", "base64", "wrapped base64", "base64url", "hex", "xz"}
		if utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
			choices = append(choices[:7], "timestamps", "timestamps", "pod prefixes", "JSON lines", "JSON string", "URL",
				"UTF-16", "appended UTF-16", "CRLF", "colours", "blank lines")
			if len(data) < 2000 {
				choices = append(choices, "records with metadata")
			}
		}
		layer := d.pick(choices...)
		data, layers = d.wrap(layer, data), append(layers, layer)
	}
	return data, layers
}

// In wraps data in the named layers, the innermost first.
func In(data string, layers ...string) string {
	d := disguiser{rand.New(rand.NewPCG(1, 0))}
	for _, layer := range layers {
		data = string(d.wrap(layer, []byte(data)))
	}
	return data
}

type disguiser struct{ *rand.Rand }

func (d disguiser) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// among puts a formatted text between some ordinary lines.
func (d disguiser) among(format, text string) string {
	lines := func() (log string) {
		for range d.IntN(4) {
			log += d.pick("ok", "Compiling shop/web v1.2.3", "kind: Secret", "50% done", "Téléchargement terminé",
				fmt.Sprintf("pulled web@sha256:%016x%016x%016x%016x", d.Uint64(), d.Uint64(), d.Uint64(), d.Uint64()),
				"/home/runner/work/shop/shop/node_modules/typescript/bin/tsc") + "\n"
		}
		return log
	}
	return lines() + fmt.Sprintf(format, text) + "\n" + lines()
}

func (d disguiser) wrap(layer string, data []byte) []byte {
	var out bytes.Buffer
	eachLine := func(format func(line string) string) {
		for line := range strings.Lines(string(data)) {
			out.WriteString(format(strings.TrimSuffix(line, "\n")) + "\n")
		}
	}
	now := func() string {
		return time.Unix(1772360107, d.Int64N(1e6)*1000).UTC().Format(time.RFC3339Nano)
	}
	quote := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted)
	}
	members := [][]byte{[]byte("set up\n"), data, []byte("done\n")}
	// Writes to a buffer cannot fail.
	switch layer {
	case "gzip":
		w := gzip.NewWriter(&out)
		_, _ = w.Write(data)
		_ = w.Close()
	case "tar":
		w := tar.NewWriter(&out)
		for i, member := range members {
			_ = w.WriteHeader(&tar.Header{Name: fmt.Sprintf("job/%d.txt", i), Size: int64(len(member))})
			_, _ = w.Write(member)
		}
		_ = w.Close()
	case "zip":
		w := zip.NewWriter(&out)
		for i, member := range members {
			file, _ := w.Create(fmt.Sprintf("job/%d.txt", i))
			_, _ = file.Write(member)
		}
		_ = w.Close()
	case "xz":
		// The header is real, and the rest as unreadable as the real thing.
		out.WriteString("\xfd7zXZ\x00\x00\x04")
		for range data {
			out.WriteByte(byte(d.Uint32()))
		}
	case "base64":
		out.WriteString(d.among(d.pick("%s", "  config: %s", "+ k0s worker %s"), base64.StdEncoding.EncodeToString(data)))
	case "base64url":
		out.WriteString(d.among(d.pick("%s", "GET /?state=%s&x=1"), base64.RawURLEncoding.EncodeToString(data)))
	case "wrapped base64":
		lines := slices.Collect(slices.Chunk(base64.StdEncoding.AppendEncode(nil, data), []int{64, 76}[d.IntN(2)]))
		out.WriteString(d.among("%s", string(bytes.Join(lines, []byte("\n")))))
	case "hex":
		out.WriteString(d.among("%s", hex.EncodeToString(data)))
	case "timestamps":
		eachLine(func(line string) string { return now() + " " + line })
	case "pod prefixes":
		eachLine(func(line string) string { return "[pod/deployer-7d4b9c8f6d-x7k2p/main] " + line })
	case "JSON lines":
		eachLine(func(line string) string {
			return `{"log":` + quote(line+"\n") + `,"stream":"stdout","time":"` + now() + `"}`
		})
	case "blank lines":
		eachLine(func(line string) string { return line + "\n" })
	case "records with metadata":
		labels := strings.Repeat(`"app.kubernetes.io/part-of":"shop-with-a-name-of-more-than-31-letters",`, 12)
		eachLine(func(line string) string {
			return `{"time":"` + now() + `",` + labels + `"message":` + quote(line) + "," + labels + `"stream":"stdout"}`
		})
	case "colours":
		eachLine(func(line string) string { return "\x1b[36m" + line + "\x1b[0m" })
	case "CRLF":
		eachLine(func(line string) string { return line + "\r" })
	case "JSON string":
		out.WriteString(`{"stdout": ` + quote(string(data)) + "}")
	case "URL":
		out.WriteString("POST /?body=" + url.PathEscape(string(data)))
	case "UTF-16":
		encoded, _ := unicode.UTF16(d.IntN(2) == 0, unicode.UseBOM).NewEncoder().Bytes(data)
		out.Write(encoded)
	case "appended UTF-16":
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes(data)
		out.WriteString(d.pick("odd\r\n", "even\r\n") + string(encoded))
	default:
		panic("unknown layer " + layer)
	}
	return out.Bytes()
}
