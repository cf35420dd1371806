"""An observation, saved again by the programs that astronomers use."""

import warnings
from unittest.mock import patch

from astropy.coordinates import EarthLocation
from astropy.io import fits

from visinfer.vlbi.ehtim_bridge import quiet_ehtim


def by_ehtim(source, target, change=lambda obsdata: obsdata):
    with quiet_ehtim() as ehtim:
        obsdata = change(ehtim.obsdata.load_uvfits(str(source), trial_speedups=True))
        (obsdata.save_txt if target.suffix == ".txt" else obsdata.save_uvfits)(str(target))
    return target


def by_pyuvdata(source, target, change=lambda uvdata: None, **options):
    """It pads its parameters' names, which astropy 8 does not take; and it would download a list of observatories."""

    def unpadded(*arguments, parnames, **others):
        return fits.hdu.GroupData(*arguments, parnames=[name.strip() for name in parnames], **others)

    with quiet_ehtim(), patch.object(fits, "GroupData", unpadded), patch.object(EarthLocation, "get_site_names", list):
        from pyuvdata import UVData

        warnings.simplefilter("ignore")
        uvdata = UVData.from_file(source, file_type="uvfits")
        for source_entry in uvdata.phase_center_catalog.values():
            source_entry["cat_epoch"] = 2000.0  # it does not read the releases' EQUINOX, and must write one
        change(uvdata)
        uvdata.write_uvfits(str(target), **options)
    return target
