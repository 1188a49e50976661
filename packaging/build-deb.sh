#!/usr/bin/env bash
# Builds build/dist/postgresql-NN-pg-cbo_VERSION_ARCH.deb for the server that PG_CONFIG names.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
pg_config=${PG_CONFIG:-pg_config}

major=$("$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
if [[ $("$pg_config" --pkglibdir) != "/usr/lib/postgresql/$major/lib" ]]; then
	echo "$pg_config is not that of a Debian package: install postgresql-server-dev-$major" >&2
	exit 1
fi
package=postgresql-$major-pg-cbo
version=$(sed -n "s/^default_version = '\(.*\)'/\1/p" "$root/pg_cbo.control")
maintainer=${DEBFULLNAME:-The pg_cbo maintainers}${DEBEMAIL:+ <$DEBEMAIL>}

work=$root/build/deb-$major
tree=$work/debian/$package
rm -rf "$work/debian"
mkdir -p "$tree/DEBIAN" "$root/build/dist"
cd "$work"
umask 022
make -s -f "$root/Makefile" -j"$(nproc)" VPATH= with_llvm=no PG_CONFIG="$pg_config" \
	DESTDIR="$tree" install

modules=("$tree/usr/lib/postgresql/$major/lib"/*.so)
strip --strip-unneeded "${modules[@]}"
install -D -m 644 "$root/LICENSE" "$tree/usr/share/doc/$package/copyright"
install -m 644 "$root/README.md" "$tree/usr/share/doc/$package"
install -D -m 644 -t "$tree/usr/share/doc/$package/docs" "$root"/docs/*

touch debian/control # dpkg-shlibdeps insists on one.
libraries=$(dpkg-shlibdeps -O "${modules[@]}" | sed 's/^shlibs:Depends=//')
cat >"$tree/DEBIAN/control" <<CONTROL
Package: $package
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk "$tree/usr" | cut -f1)
Depends: postgresql-$major, $libraries
Recommends: python3 (>= 3.9)
Section: database
Priority: optional
Description: cost-based optimizer for PostgreSQL $major
 pg_cbo takes over the join order, the row estimates and the place of
 aggregation in queries over many tables.
CONTROL
dpkg-deb --root-owner-group --build "$tree" "$root/build/dist"
