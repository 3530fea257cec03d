#!/bin/sh
# Builds an archive for each platform in PLATFORMS, and a Debian package for each Linux one, into DIST.
set -eu
cd "$(dirname "$0")/.."
dist=${DIST:-dist}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 linux/arm darwin/amd64 darwin/arm64 windows/amd64}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"
dist=$(cd "$dist" && pwd)
export CGO_ENABLED=0 GOARM=7
umask 022

build() { go build -trimpath -ldflags='-s -w' -o "$1" ./cmd/weir; }

build "$work/weir"
version=$("$work/weir" version | cut -d' ' -f2 | sed 's/^v//; s/^(devel)$/0.0.0/')

# debian BINARY ARCHITECTURE
debian() {
	root=$work/debian-$2
	share=$root/usr/share
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$root/etc/weir" "$root/lib/systemd/system" "$share/doc/weir" \
		"$share/bash-completion/completions" "$share/zsh/vendor-completions" "$share/fish/vendor_completions.d"
	cp "$1" "$root/usr/bin/weir"
	cp packaging/weir.yaml "$root/etc/weir/"
	cp packaging/weir.service "$root/lib/systemd/system/"
	cp -R README.md docs examples "$share/doc/weir/"
	cp cmd/completion/weir.bash "$share/bash-completion/completions/weir"
	cp cmd/completion/weir.zsh "$share/zsh/vendor-completions/_weir"
	cp cmd/completion/weir.fish "$share/fish/vendor_completions.d/"
	chmod -R a+rX "$root"
	install -m 600 packaging/environment "$root/etc/weir/"
	install -m 755 packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm "$root/DEBIAN/"
	printf '%s\n' /etc/weir/weir.yaml /etc/weir/environment >"$root/DEBIAN/conffiles"
	# In Debian's order, only what follows a tilde comes before the release.
	sed "s/@VERSION@/$(echo "$version" | sed 's/-/~/; s/-/./g')/; s/@ARCHITECTURE@/$2/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" \
		packaging/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist" >/dev/null
}

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	name=weir-$version-$os-$(echo "$arch" | sed 's/^arm$/armv7/')
	binary=$work/$name/weir$(GOOS=$os go env GOEXE)
	echo "$name"
	(export GOOS="$os" GOARCH="$arch" && build "$binary")
	cp -R README.md docs examples "$work/$name/"
	if [ "$os" = windows ]; then
		(cd "$work" && rm -f "$dist/$name.zip" && zip -qr "$dist/$name.zip" "$name")
	else
		tar -C "$work" -czf "$dist/$name.tar.gz" "$name"
	fi
	if [ "$os" = linux ] && command -v dpkg-deb >/dev/null; then
		debian "$binary" "$(echo "$arch" | sed 's/^arm$/armhf/')"
	elif [ "$os" = linux ]; then
		echo "no Debian package, since there is no dpkg-deb" >&2
	fi
done
cd "$dist"
if command -v sha256sum >/dev/null; then sha256sum weir*; else shasum -a 256 weir*; fi >SHA256SUMS
