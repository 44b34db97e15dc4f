// Command server is the web server of the machines' apps. It answers 200 while /tmp/ready exists.
// busybox's httpd forks for each request, which takes most of an emulated CPU.
package main

import (
	"log"
	"net"
	"os"
)

func main() {
	listener, err := net.Listen("tcp", ":80")
	for err == nil {
		var connection net.Conn
		if connection, err = listener.Accept(); err == nil {
			go answer(connection)
		}
	}
	log.Fatal(err)
}

func answer(connection net.Conn) {
	defer connection.Close()
	status := "200 OK"
	if _, err := os.Stat("/tmp/ready"); err != nil {
		status = "503 Service Unavailable"
	}
	// The client counts what goes wrong.
	_, _ = connection.Read(make([]byte, 4096))
	_, _ = connection.Write([]byte("HTTP/1.0 " + status + "\r\nContent-Length: 0\r\n\r\n"))
}
