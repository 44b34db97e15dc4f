#!/bin/bash
# Usage: machine.sh PREFIX. Adds the machines' kernel, initramfs and disk to a conda prefix that has
# the kubelet and kube-proxy, from Debian's packages, and installs QEMU. The machines' settings
# are in test/machines/root, which each boot copies over the disk.
set -euo pipefail
prefix=$1 work=$1/work
root=$work/root
mkdir -p "$work"/debs/partial "$root"/usr/{bin,sbin,lib,lib64}
cd "$work"

apt-get update -qq
apt-get install -qq --no-install-recommends qemu-system-x86 qemu-utils kmod iproute2 e2fsprogs
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}')
(cd debs && apt-get download -qq "$kernel")
# With an empty list of installed packages, apt fetches every dependency.
touch status
apt-get install -qq --download-only --no-install-recommends \
	-o Dir::State::status="$work/status" -o Dir::Cache::archives="$work/debs" \
	systemd systemd-sysv dbus containerd crun containernetworking-plugins iptables iproute2 kmod mount \
	util-linux busybox-static base-files dash bash coreutils grep sed hostname libc-bin

# No install script runs, so their links and users are made here.
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
for deb in debs/*.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$root"; done
rm -rf "$root"/var/run "$root"/usr/share/{doc,locale,man}
ln -s ../run "$root/var/run"
for name in {iptables,ip6tables}{,-save,-restore}; do ln -sf xtables-nft-multi "$root/usr/sbin/$name"; done
printf 'root:x:0:0::/root:/bin/sh\nmessagebus:x:100:100::/:/bin/false\n' >"$root/etc/passwd"
printf 'root:x:0:\nmessagebus:x:100:\n' >"$root/etc/group"
release=$(ls "$root/lib/modules")
depmod -b "$root" "$release"
ldconfig -r "$root"
cp -L "$prefix"/bin/{kubelet,kube-proxy} "$root/usr/bin/"
mv "$root/boot/vmlinuz-$release" "$prefix/kernel"

# One image, of busybox alone, plays the pause container, the apps and the default of --on-node-image.
mkdir -p layer/{bin,tmp} image
cp "$root/bin/busybox" layer/bin/
for applet in $(layer/bin/busybox --list | grep -vx busybox); do ln -s busybox "layer/bin/$applet"; done
tar -cf image/layer.tar -C layer .
cat >image/config.json <<JSON
{"architecture": "amd64", "os": "linux",
 "config": {"Cmd": ["sh", "-c", "trap 'exit 0' TERM; sleep inf & wait"],
            "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum image/layer.tar | cut -d' ' -f1)"]}}
JSON
echo '[{"Config": "config.json", "RepoTags": ["example.invalid/busybox:1"], "Layers": ["layer.tar"]}]' \
	>image/manifest.json
tar -cf "$root/busybox.tar" -C image config.json layer.tar manifest.json

mkdir -p initramfs/{bin,dev,disk,modules}
cp "$root/bin/busybox" initramfs/bin/
modprobe -d "$root" -S "$release" --show-depends -a virtio_pci virtio_blk virtio_net |
	awk '$1 == "insmod" && !seen[$2]++ {print NR + 10, $2}' |
	while read -r order module; do cp "$module" "initramfs/modules/$order.ko"; done
mv initramfs "$prefix/"

mke2fs -q -t ext4 -d "$root" "$prefix/disk" 3G
rm -rf "$work"
