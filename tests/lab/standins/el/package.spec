%global __spec_install_post %{nil}
%global debug_package %{nil}
%global source_date_epoch_from_changelog 0
%global _binary_payload w1.gzdio
%global _build_id_links none
%global _binaries_in_noarch_packages_terminate_build 0
Summary: lab stand-in
License: none
AutoReqProv: no
@TAGS@

%description
A stand-in of the provision lab.

%install
cp -a @FOLDER@/. %{buildroot}

@SCRIPTS@

%files
@FILES@
