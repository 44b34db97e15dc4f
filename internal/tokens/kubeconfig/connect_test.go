package kubeconfig

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/util/cert"
)

func TestConnectTellsAWrongCAFromAServerThatIsDown(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a credential was sent")
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	right, err := cert.EncodeCertificates(server.Certificate())
	if err != nil {
		t.Fatal(err)
	}
	wrong, _, err := cert.GenerateSelfSignedCertKey("gateway", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	connect := func(ca []byte) (untrusted bool, err error) {
		err = Endpoint{Server: server.URL, CA: ca}.Connect(t.Context())
		_, untrusted = errors.AsType[*tls.CertificateVerificationError](err)
		return untrusted, err
	}

	if _, err := connect(right); err != nil {
		t.Errorf("with the right CA: %v", err)
	}
	if untrusted, err := connect(wrong); !untrusted {
		t.Errorf("with another CA: %v", err)
	}
	server.Close()
	if untrusted, err := connect(right); untrusted || err == nil {
		t.Errorf("with the server down: %v", err)
	}
}
